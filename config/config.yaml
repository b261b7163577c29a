# The default study: a simulated hospital, whose raw tables go through the same extraction as MIMIC-III's.
# README.md in this folder lists every key. A file given with --configfile is read instead of this one.
source: simulated

# The values below are the defaults.
#
# gamma: 0.9
# n_types: auto
# policies:
#   - {name: Always IV, action: 1}
#   - {name: No IV, action: 0}
#   - {name: SOFA-tailored, action: "sofa >= 3"}
# surrogate:
#   mode: final
#   fluid_threshold_ml: 250
