"""What is shown to the user: text, tables, plots and pages."""
