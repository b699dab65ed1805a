"""scikit-learn's face: parameters and inputs in, engine calls out."""
