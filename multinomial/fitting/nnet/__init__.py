"""R's nnet::multinom: its optimiser, an audit of its figures, and its printout."""
