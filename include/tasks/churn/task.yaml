# The data is synthetic: a seeded generator wrote it.
name: churn
schedule: "@weekly"

sources:
  purchases: {path: data/purchases.csv, time: bought_at}
  plans: {path: data/plans.csv, valid_from: valid_from, valid_to: valid_to}
  customers: {path: data/customers.csv, static: true}

labels:                             # every four weeks: will a recent customer buy nothing in the next 60 days?
  source: purchases
  keys: [customer]
  start: 2023-05-01
  every: 4w
  horizon: 60d
  active_within: 90d
  outcome: {"*": [count]}
  target: count = 0

features:
  spend:
    source: purchases
    keys: [customer]
    windows: [30d, 90d]
    half_lives: [30d]
    aggregate: {"*": [count], amount: [sum, mean], category: [distinct]}
  history: {source: purchases, keys: [customer], windows: [all], aggregate: {"*": [count, age, tenure]}}
  plan: {source: plans, keys: [customer], columns: [plan]}
  customer: {source: customers, keys: [customer], columns: [region, channel]}

split: {test: 60d}

model:
  task: binary
  slices: [plan_plan]

promote:
  floors: {auc: 0.7}

scoring: {out: scores, schedule: "@weekly"}
