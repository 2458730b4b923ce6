"""What every algorithm is built from: a plan, its dtypes and its operators."""
