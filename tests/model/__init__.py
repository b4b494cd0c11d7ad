"""A model of the rules, and generated cases on which the product must agree with it."""
