"""Learn a simulated pump's normal states, and flag the readings that fit none of them.

The faults lie within the normal range of each sensor, so no limit on one sensor finds them.
Writes anomalies.png.
"""

import numpy as np
import pandas as pd

import kohonen_rs as kr
from kohonen_rs import plot

rng = np.random.default_rng(0)


def readings(count, leak=0.0):
    speed = rng.uniform(1500 if leak else 600, 3000, count)
    pressure = 6 * (speed / 3000) ** 2 * (1 - leak) + rng.normal(0, 0.08, count)
    return pd.DataFrame({"speed": speed, "pressure": pressure})


history, healthy, leaking = readings(3000), readings(1000), readings(30, leak=0.4)
som = kr.SOM((20, 3), scale="standard", random_state=0).fit(history)

limit = np.quantile(som.outlier_scores(history), 0.99)
found = np.mean(som.outlier_scores(leaking) > limit)
false_alarms = np.mean(som.outlier_scores(healthy) > limit)
print(f"flagged {found:.0%} of the leaks and {false_alarms:.1%} of the healthy readings")

ax = plot.lattice(som, history)
ax.scatter(leaking["speed"], leaking["pressure"], marker="x", color="tab:red", label="leak")
ax.legend()
ax.figure.savefig("anomalies.png", dpi=70)
