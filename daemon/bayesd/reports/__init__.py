"""What people read about a model: the backtest, the inspection and a first config."""
