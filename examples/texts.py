"""Map the descriptions of several hundred SciPy functions, and name each region by its top words.

The tf-idf rows stay sparse throughout. Writes texts.png.
"""

import importlib
import inspect
import re
from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import kohonen_rs as kr
from kohonen_rs import plot

REGIONS = 8

documents, modules = [], []
for module in "linalg", "ndimage", "optimize", "signal", "special", "stats":
    functions = inspect.getmembers(importlib.import_module(f"scipy.{module}"), inspect.isfunction)
    for _, function in functions:
        if prose := re.split(r"References\n|Examples\n", function.__doc__ or "")[0]:
            documents.append([line.strip() for line in prose.splitlines()])
            modules.append(module)

# Lines that many functions share are boilerplate, and would name regions of their own.
copies = Counter(line for lines in documents for line in lines)
texts = [" ".join(line for line in lines if copies[line] < 5) for lines in documents]

vectorizer = TfidfVectorizer(
    stop_words="english", token_pattern=r"\b[a-z]{4,}\b", min_df=3, max_df=0.3, sublinear_tf=True
)
X = vectorizer.fit_transform(texts)
words = vectorizer.get_feature_names_out()

som = kr.SOM((10, 14), topology="hexagonal", metric="cosine", random_state=0).fit(X)
regions, region_of_text = som.cluster(REGIONS), som.predict_clusters(X, REGIONS)

# A region's top words are those that weigh most in it, beyond their weight in all texts.
names = []
for region in range(REGIONS):
    excess = np.ravel(X[region_of_text == region].mean(axis=0) - X.mean(axis=0))
    names.append(" ".join(words[np.argsort(-excess)[:2]]))

counts = pd.crosstab(np.take(names, region_of_text), np.array(modules))
purity = counts.max(axis=1).sum() / len(texts)
print(counts.rename_axis(index=None, columns=None).to_string())
print(f"{purity:.0%} of {len(texts)} texts are from their region's commonest module")

figure, ax = plt.subplots(figsize=(11, 7), layout="constrained")
plot.clusters(som, np.take(names, regions), ax=ax)
figure.savefig("texts.png", dpi=80)
