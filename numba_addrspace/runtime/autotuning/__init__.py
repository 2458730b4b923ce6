"""`nas.autotune`: the combinations, their trials, and the choice for each kind of launch."""
