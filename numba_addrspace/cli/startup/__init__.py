"""The folder that `run --emulate` puts first on PYTHONPATH. All that is in it can be imported."""
