"""The published procedures: Hastie and Stuetzle's curve, and Chang and Kustra's kernel subspace."""
