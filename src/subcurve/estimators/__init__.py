"""The scikit-learn shell: validate, call a procedure, set attributes."""
