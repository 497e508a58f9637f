"""What past calls say about rules: the backtest, and suggestions."""
