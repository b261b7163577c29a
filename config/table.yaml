# A study of your own table. visits.csv is simulated (`unseen example` writes it). See docs/tutorial.md.
#   envs/run snakemake --cores 2 --configfile config/table.yaml
study: visits
source: table
data: visits.csv
columns: {subject: id, time: visit, state: [sbp, age], action: treated, reward: score}
higher_is_better: true
gamma: 0.9
policies:
  - {name: always, action: 1}
  - {name: tailored, action: "sbp < 100 and age >= 60"}
  - {name: mostly, probabilities: [0.2, 0.8]}
