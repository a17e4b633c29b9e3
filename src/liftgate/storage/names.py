"""The names under which users' files hold each field, by class. A test keeps classes and names in step.

To add a field, give it a default and add its name here. To rename a dataclass's field, keep the stored name
and write `stored:attribute`. Any other change needs a step in `migrations.py`.
"""

NAMES = {
    # model.json
    "Trained": """
        seed arms roles binary key encoder ensemble calibration importance profile params offered reading
        timeline guardrails
    """,
    "Roles": """
        treatment outcome event control lower_is_better design id cluster campaign date strata dose propensity
        allocation exclude before_treatment guardrails
    """,
    "Guardrail": "cost limit",
    "KeyRule": "unit columns numbers dates",
    "Timeline": "kind cuts campaign named",
    "Encoder": "columns anchor",
    "Column": "name source type levels gap_level",
    "Ensemble": "assignment means baseline learners stack",
    "AssignmentModel": "shares models segments eligible least_eligible coverage by_arm",
    "Coverage": "arm share least",
    "Predictor": "intercept logit additives products levels radials forests estimators unit",
    "Additive": "terms coefficients",
    "Terms": "table",
    "Products": "terms mean factors coefficients",
    "LevelOffsets": "column effects:offsets",
    "Radial": "terms projection centres heights:coefficients",
    "Forest": "column rule threshold leaves",
    "Fitted": "estimator terms mean scale logit weight",
    "FeatureRange": "column low high arm",
    "Means": "models log_size ratio",
    "CateModel": "direct tilt contrasts",
    "Stack": "weights constants sharing",
    "ScoreDistribution": """
        audience binary sign arms mean_baseline mean_uplift_size supported_share shares means guardrails
    """,
    "Importance": "effect outcome",
    "Profile": "features",
    "Histogram": "name type edges levels counts",
    "ModelParams": "seed propensity outcomes learners stack",
    "PropensityParams": "model",
    "Base": "family depth rate rounds estimator options",
    "ArmModels": "model by_arm",
    "LearnersParams": "s t x r dr",
    "PooledModel": "model",
    "StackParams": "draws",
    # params.yaml
    "Params": """
        seed propensity outcomes learners stack name data holdout checks gate targeting report notify dask
        format
    """,
    "DataParams": """
        treatment outcome event control lower_is_better design id cluster campaign date strata dose propensity
        allocation exclude before_treatment guardrails encoding decimal date_format missing sheet path
        outcome_window_days training_window_days as_of features ignored decimal_marks date_orders units
    """,
    "Feature": "name type",
    "HoldoutParams": "share key",
    "ChecksParams": "waive quarantine quarantine_cap edges min_arm_rows min_arm_events expectations",
    "Expectation": "type kwargs on_failure",
    "GateParams": "approval alpha fallback incumbent refresh_share recent_days retire_level",
    "TargetingParams": """
        value cost redemption_cost arms budget spend audience eligible uplift_threshold baseline_threshold
    """,
    "ReportParams": "by",
    "NotifyParams": "blocks events silent_days",
    "DaskParams": "address workers",
    # An MLflow model's settings.json
    "ServingSettings": "format targeting reading",
    "Reading": "encoding decimal date_format decimal_marks date_orders units missing sheet",
    # The ledger and receipts
    "Ledger": "format name store entries",
    "Entry": """
        format action version champion reasons time by run_id fingerprint champion_lost data_hash challenger
        spending last_run fallback running estimand provisional measurement
    """,
    "Estimand": "outcome lower_is_better arms event",
    "AverageEffects": "uplift baseline sign sends rises",
    "AlphaSpending": "attempt spent tried sample settings changed_share",
    "LastRun": "rows doubted_at",
    "Receipt": """
        format params settings data_hash as_of arrivals code libraries failed_checks predictions metrics
    """,
    "Arrival": "order campaigns",
    # summary.json, and verdict.json in MLflow
    "Summary": """
        format name run_id time decision reasons next_step version champion previous_champion data_hash
        counts notices checks gate evidence evaluation tried reviewed by_hand
    """,
    "Finding": "name status message remedy waived waits table",
    "Decision": """
        promote awaiting_approval retire_champion refresh attempt level conditions reasons next_step
        rows_needed health fallback fallback_reason doubted spends
    """,
    "Condition": "name passed reason remedy rows_needed",
    "Evidence": """
        outcome priced rows clustered challenger shortfall champion recent untargeted proof uplifts
        randomized time limits incumbent
    """,
    "Proof": "test capped",
    "GainTest": "rows by_folds cap share_of_level gains order over_nobody treated_share costs_vary",
    "BaselineComparison": "rows gains over_nobody over_arms qini guardrails",
    "Interval": "estimate se low high df",
    "PairedComparison": """
        rows auuc policy_value new_share challenger_curve champion_curve area withdrawn shrunk
        rival_breaks newly_learned
    """,
    "CurvePoint": "depth uplift",
    "Unusable": "reason",
    "Recent": "period untargeted challenger champion has_the_past confirmed",
    "UntargetedValues": "arm values share effects guardrails",
    "Rise": "per_customer per_treated limit",
    "GuardrailResult": "cost limit baseline effects policies",
    "Evaluation": """
        outcome binary lower_is_better arms rows judged_rows baseline effects groups campaigns untargeted
        models comparisons notices capped profit segments segment_thresholds deployed guardrails
    """,
    "Effect": "ate ate_se att att_se ate_interval att_interval difference cace cace_se cace_interval reach",
    "Capped": "limit effects untargeted policy_values",
    "GroupEffect": "label rows effects",
    "ModelResult": """
        auuc gain gain_se normalized_auuc p_value significant auuc_interval gain_interval
        normalized_interval qini autoc uplift_at policy_value treated_share calibration curve buckets
    """,
    "ScoreCalibration": "slope bias",
    "Bucket": "rows depth score counts means difference cumulative normalized uplift",
    "Comparison": "first second auuc policy_value",
    "Profit": "audience priced targeting arm everyone chosen by_arm points",
    "ProfitPoint": "depth customers extra_outcomes cost profit over_everyone over_random",
    "Segment": "name rows share predicted uplift baseline",
    "Deployed": "campaign rows treated_share extra_outcomes profit over_everyone over_random",
}


def stored_names(kind: str) -> dict[str, str]:
    """The stored name of each attribute of the class called `kind`."""
    pairs = (name.split(":") for name in NAMES.get(kind, "").split())
    return {pair[-1]: pair[0] for pair in pairs}
