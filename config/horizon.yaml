# The simulated hospital over its first 48 hours, with policies that stay close to usual care.
#   envs/run snakemake --cores 2 --configfile config/horizon.yaml
study: horizon
source: simulated
horizon: 12
policies:
  - {name: Always IV, action: 1}
  - {name: More IV, odds: 3}
  - {name: Less IV, odds: 0.33}
  - {name: IV on day one, action: "1 if step < 6 else usual"}
report:
  title: IV fluid in the first 48 hours of sepsis
