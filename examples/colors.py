"""Put random colors in order: on a sheet, and along a ring. Writes colors.png."""

import matplotlib.pyplot as plt
import numpy as np

import kohonen_rs as kr
from kohonen_rs import plot

colors = np.random.default_rng(0).random((2000, 3))
sheet = kr.SOM((20, 30), random_state=0).fit(colors)

swatches = colors[:60]
ring = kr.SOM((180,), periodic=True, random_state=0).fit(swatches)
ordered = swatches[np.argsort(ring.predict(swatches), kind="stable")]

before, after = (np.linalg.norm(np.diff(c, axis=0), axis=1).mean() for c in (swatches, ordered))
print(f"mean step between neighboring swatches: {before:.2f} before, {after:.2f} after")

figure, (top, bottom) = plt.subplots(
    2, figsize=(5, 4.2), height_ratios=(6, 1), layout="constrained"
)
plot.prototype_images(sheet, (1, 1, 3), ax=top)
bottom.imshow(np.stack([swatches, ordered]), aspect="auto")
bottom.set(xticks=[], yticks=[0, 1], yticklabels=["given", "ordered"])
figure.savefig("colors.png", dpi=80)
