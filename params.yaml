# The name of the MLflow experiment and of the registered model.
name: coupons

# Fixes folds and base models. It does not move the holdout.
seed: 0

data:
  # A file, a Parquet folder or a glob; a relative path starts at the project.
  path: data/campaign.csv
  # The column that holds each unit's arm.
  treatment: arm
  # The column to move: yes or no, or a number.
  outcome: purchased
  # For an outcome of two words, such as `stayed` and `churned`: the one that counts as 1.
  event: null
  # The arm that the others are compared with.
  control: control
  # True for an outcome such as churn: uplift is then the fall in it.
  lower_is_better: false
  # `randomized`, or `observational` when arms were not assigned by chance.
  design: randomized
  # The column that names a unit, such as a customer number.
  id: customer_id
  # The column that groups units that may resemble or affect each other, such as a household.
  cluster: null
  # The column that names the campaign. Without it, each file is a campaign.
  campaign: null
  # The column that holds the day of assignment.
  date: null
  # Columns within whose values arms were assigned.
  strata: []
  # The column that records what each unit really got.
  dose: null
  # The column with the probability of treatment; with several arms, the columns `<name>_<arm>`.
  propensity: null
  # The planned split, as `{arm: share}` or `{campaign: {arm: share}}`, for the sample-ratio check.
  allocation: null
  # Columns that must not be features, such as those measured after the treatment.
  exclude: []
  # Columns that a check asked about, and that you know were measured before the treatment.
  before_treatment: []
  # Other outcomes, of which more is worse, such as `{unsubscribed: {cost: 30, limit: 0.002}}`.
  guardrails: {}
  # The encoding of a text file, such as `gbk`, `cp1252` or `utf-16`.
  encoding: utf-8
  # The decimal mark, for a column whose values leave it open, as 1,234 does.
  decimal: null
  # How a day is written, such as `%d/%m/%Y`, for dates that leave it open, as 01/02/2024 does.
  date_format: null
  # Each column's decimal mark, pinned by `init`. Others have `decimal`, or a point. Null pins none.
  decimal_marks: null
  # Whether the `day` or the `month` comes first in each column of dates, as pinned by `init`.
  date_orders: {}
  # The unit that may follow the numbers of a column, such as `{weight: kg}`, as pinned by `init`.
  units: {}
  # Words that stand for a missing number or date, besides the usual NA, N/A, NULL, None and the like.
  missing: []
  # The sheet of a workbook to read, if more than one holds the columns.
  sheet: null
  # The days after `date` that an outcome takes to be final. Younger rows are left out.
  outcome_window_days: 0
  # Use only this many days of rows, counted back from the newest mature `date`; null uses all.
  training_window_days: 365
  # The day, in quotes, on which outcomes were observed; null takes each file's day from exports.json.
  as_of: null
  # The columns to learn from, each a `number`, `category` or `date`. Other columns are ignored.
  features:
    - {name: age, type: number}
    - {name: basket, type: number}
    - {name: days_since_order, type: number}
    - {name: discount_share, type: number}
    - {name: emails, type: number}
    - {name: orders, type: number}
    - {name: region, type: category}
  # Columns known to be of no use, such as free text. Any other unlisted column is reported as new.
  ignored: []

# How the chance of each arm is estimated.
propensity:
  # The base model for the arm that a unit gets. Only observational data needs one.
  model: auto

# The outcome models that the learners share: one pooled, and one for each arm.
outcomes:
  # The base model: `auto`, `xgboost`, `linear`, `additive`, `splines`, `kernel` or an estimator.
  model: auto
  # Other base models for single arms, as `{arm: model}`.
  by_arm: {}

# The five meta-learners.
learners:
  # The S-learner: one model of the outcome on the features and the arm.
  s:
    # The base model. With `auto`, this is the pooled model of the outcomes stage.
    model: auto
  # The T-learner: a model of the outcome for each arm. With `auto`, those of the outcomes stage.
  t:
    model: auto
    by_arm: {}
  # The X-learner's models of the effects imputed in each arm.
  x:
    model: auto
    by_arm: {}
  # The R-learner's model of each arm's effect.
  r:
    model: auto
    by_arm: {}
  # The DR-learner's model of each arm's effect.
  dr:
    model: auto
    by_arm: {}

# How the learners are blended.
stack:
  # The Bayesian-bootstrap draws that the weights are averaged over; 0 takes the best fit alone.
  draws: 20

holdout:
  # The share of units kept from training, for the gate.
  share: 0.3
  # The columns that identify a row. Leave them as pinned, so that rows keep their side.
  key:
    - age
    - arm
    - basket
    - customer_id
    - days_since_order
    - discount_share
    - emails
    - orders
    - purchased
    - region

checks:
  # Checks whose failure must not block, as `{name: reason}`. The report shows the reason.
  waive: {}
  # True to set aside every row of a unit that is repeated within a campaign, instead of blocking.
  quarantine: false
  # The largest share of rows that may be set aside; past it the run is blocked.
  quarantine_cap: 0.05
  # A table whose first two columns are the ids of linked units, for the interference check.
  edges: null
  # The fewest rows that an arm may have.
  min_arm_rows: 30
  # The fewest rows in an arm whose outcome is not the commonest one.
  min_arm_events: 5
  # Your own Great Expectations, each as `{type: ..., kwargs: {...}}`.
  expectations: []

gate:
  # With `manual`, a challenger that passes waits for `liftgate promote`.
  approval: automatic
  # The chance, over all tries until a promotion, of promoting a model that is no better.
  alpha: 0.05
  # With no champion, `best` sends the arm of highest estimated net value; `proven`, one shown to pay.
  fallback: best
  # A column of another tool's scores, or of its arms, which the first champion must match.
  incumbent: null
  # With more than this share of new rows, a challenger need only not look worse; null turns that off.
  refresh_share: 0.0
  # The days of data on which health is tested. Without a date column, the last campaign is used.
  recent_days: 30
  # The chance, at each check, of retiring a champion that does no harm; null never retires one.
  retire_level: 0.001

targeting:
  # What one unit of improvement in the outcome is worth: a number, or the column that holds it.
  value: 30.0
  # The cost of each send: a number or a column, or one of those for each arm, as `{arm: cost}`.
  cost: 0.5
  # The cost when a treated unit converts, or per unit of a numeric outcome. It is given as `cost` is.
  redemption_cost: 5.0
  # The treatments that are now on offer. Null: those of the newest campaign.
  arms: null
  # The most units to treat.
  budget: null
  # The most money to spend, over all arms.
  spend: null
  # How many units `budget` and `spend` are for, in serving and the report. Null: a campaign's size.
  audience: null
  # The column that says who may be treated. Only yes, true or 1 does.
  eligible: null
  # Uplift above this is `persuadable`, and below minus this `sleeping_dog`. Null: half its mean size.
  uplift_threshold: null
  # Of the rest, a baseline at least this good is `sure_thing`, else `lost_cause`. Null: its mean.
  baseline_threshold: null

report:
  # Columns, known before the treatment, by whose values or ranges the effects are also shown.
  by: []

notify:
  # Prefect notification blocks to tell, each as `type/name`, such as `slack-webhook/growth`.
  blocks: []
  # What to tell them of: see Notifications in the operations guide.
  events:
    - promoted
    - awaiting_approval
    - retired
    - stuck
    - blocked
    - crashed
    - silent
    - doubted
    - held
    - question
    - restored
  # How many days without new data count as silence.
  silent_days: 45

dask:
  # A Dask scheduler whose workers see the project's folder at the same path.
  address: null
  # Without an address: the size of a local cluster to start.
  workers: null

# The layout of this file, which `liftgate run` brings up to date. Leave it as it is.
format: 2
