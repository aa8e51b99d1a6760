"""Every metric: its names and traits, its formula, and what it learns from the rows."""

from nearkin.search.metrics.traits import traits_of

DISTANCES = traits_of("precomputed").domain
