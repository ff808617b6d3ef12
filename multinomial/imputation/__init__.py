"""Multiple imputation: pooling fits that were made one by one."""
