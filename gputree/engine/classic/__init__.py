"""How ID3, C4.5 and C5.0 rate and choose their tests. Both backends compile it."""
