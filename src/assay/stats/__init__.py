"""Statistical methods, free of any knowledge of evals or stores."""
