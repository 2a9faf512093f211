"""Work on a table in blocks of rows, the same way for arrays, sparse matrices and Dask."""
