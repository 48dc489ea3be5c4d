"""A phoneme map: learn spectra without labels, label the units, and trace a word across them.

The vowels are synthetic: three formant peaks each, moved a little for each utterance.
Writes phonemes.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import kohonen_rs as kr
from kohonen_rs import plot

FORMANTS = {
    "i": (280, 2300, 3000),
    "e": (450, 1950, 2600),
    "ä": (680, 1700, 2450),
    "a": (720, 1100, 2450),
    "o": (500, 820, 2400),
    "u": (300, 750, 2250),
    "y": (290, 1750, 2200),
    "ö": (450, 1400, 2250),
}
BANDS = np.geomspace(200, 3500, 20)
rng = np.random.default_rng(0)


def spectra(formants):
    """(frames, 3) frequencies to (frames, bands) energies."""
    return np.exp(-((np.log(formants[..., None] / BANDS) / 0.25) ** 2)).sum(axis=1)


def speak(count):
    vowels = rng.choice(list(FORMANTS), count)
    formants = np.array([FORMANTS[vowel] for vowel in vowels])
    return spectra(formants * rng.lognormal(0, 0.07, formants.shape)), vowels


(X, vowels), (new_X, new_vowels) = speak(3000), speak(1000)
model = kr.SOMClassifier(som=kr.SOM((8, 12), topology="hexagonal"), random_state=0).fit(X, vowels)
som, accuracy = model.som_, model.score(new_X, new_vowels)
print(f"{accuracy:.1%} of new utterances are recognized")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
plot.labels(som, X, vowels, ax=left).set_title("vowels, and the glide from a to i")
glide = som.predict(spectra(np.geomspace(FORMANTS["a"], FORMANTS["i"], 12)))
y, x = som.lattice_.positions()[glide].T
left.plot(x, y, color="black", linewidth=1.5)
plot.prototype_curves(som, ax=right).set_title("each unit's spectrum")
figure.savefig("phonemes.png", dpi=80)
