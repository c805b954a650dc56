"""Networks in plain torch: a front end, an encoder and heads; and the language model."""
