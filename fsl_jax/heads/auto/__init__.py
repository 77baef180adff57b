"""`auto`: kernel ridge regression that picks its layers and its penalty by leave-one-out.

It is NumPy, unlike the other heads: its shapes change with every example that a user adds, and a
compilation would take longer than the fit.
"""
