"""What the estimators do, without scikit-learn, which takes most of a second to import.

`Model` reads input and is saved. A `UnitModel` answers from the nearest unit, a `Quantizer` learns
its units without labels, a `FittedMap` has them on a lattice, and a `Map` trains them there.
The commands use `Map` directly; `estimators` adds scikit-learn's interface.
"""
