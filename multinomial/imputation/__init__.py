"""Multiple imputation: making completed copies, and pooling fits that were made one by one."""
