"""What is shown to the user: text, tables, plots and pages."""

RUN_PLOTS = ("curves", "episode", "confusion", "roc", "embedding", "distances")
PLOT_SUFFIXES = (".png", ".pdf")
