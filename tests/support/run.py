"""Runs one unittest class for ctest: run.py FILE CLASS[.TEST]. Exits with 77 if anything was skipped."""
import importlib
import sys
import unittest
from pathlib import Path

path = Path(sys.argv[1])
sys.path.insert(0, str(path.parent))
suite = unittest.defaultTestLoader.loadTestsFromName(sys.argv[2], importlib.import_module(path.stem))
result = unittest.TextTestRunner(verbosity=2).run(suite)
for _, reason in result.skipped:
    print(f"SKIPPED: {reason}")
if not result.wasSuccessful() or not (result.testsRun or result.skipped):
    sys.exit(1)
sys.exit(77 if result.skipped else 0)
