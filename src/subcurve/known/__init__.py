"""What the user knows beyond the table: batches and covariates, gaps and errors, and times."""
