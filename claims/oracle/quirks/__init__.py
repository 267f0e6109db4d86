"""The quirk experiment: families of organisms, their audit, and the causes of the blind spot."""
