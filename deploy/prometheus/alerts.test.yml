# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: patients like those of training fire nothing
    interval: 1m
    input_series:
      - series: 'sevscore_patients_scored_total{model="m", version="v", category="home"}'
        values: 0+52x180
      - series: 'sevscore_daily_patients_total{model="m", version="v", category="home", bin="0"}'
        values: 0+52x180
      - series: 'sevscore_training_category_share{model="m", version="v", category="home"}'
        values: 0.5x180
      - series: 'sevscore_training_score_bin_share{model="m", version="v", bin="0"}'
        values: 0.5x180
      - series: 'sevscore_patients_scored_total{model="m", version="v", category="died"}'
        values: 0+48x180
      - series: 'sevscore_daily_patients_total{model="m", version="v", category="died", bin="1"}'
        values: 0+48x180
      - series: 'sevscore_training_category_share{model="m", version="v", category="died"}'
        values: 0.5x180
      - series: 'sevscore_training_score_bin_share{model="m", version="v", bin="1"}'
        values: 0.5x180
      - series: 'sevscore_training_missing_share{model="m", version="v", feature="age"}'
        values: 0.1x180
      - series: 'sevscore_feature_findings_total{model="m", version="v", feature="age", code="missing"}'
        values: 0+12x180
      - series: 'sevscore_feature_findings_total{model="m", version="v", feature="age", code="outside_training_range"}'
        values: 0+1x180
      - series: 'sevscore_patients_refused_total{model="m", version="v", cause="required"}'
        values: 0+1x180
      - series: 'sevscore_model_load_failed{model="m"}'
        values: 0x60 1 0x120
      - series: 'sevscore_request_failures_total{cause="unauthorised"}'
        values: 0+5x180
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3h
        exp_samples: []

  - name: sicker patients fire both drift alerts
    interval: 1m
    input_series:
      - series: 'sevscore_patients_scored_total{model="m", version="v", category="home"}'
        values: 0+10x180
      - series: 'sevscore_daily_patients_total{model="m", version="v", category="home", bin="0"}'
        values: 0+10x180
      - series: 'sevscore_training_category_share{model="m", version="v", category="home"}'
        values: 0.5x180
      - series: 'sevscore_training_score_bin_share{model="m", version="v", bin="0"}'
        values: 0.5x180
      - series: 'sevscore_patients_scored_total{model="m", version="v", category="died"}'
        values: 0+90x180
      - series: 'sevscore_daily_patients_total{model="m", version="v", category="died", bin="1"}'
        values: 0+90x180
      - series: 'sevscore_training_category_share{model="m", version="v", category="died"}'
        values: 0.5x180
      - series: 'sevscore_training_score_bin_share{model="m", version="v", bin="1"}'
        values: 0.5x180
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3h
        exp_samples:
          - labels: 'ALERTS{alertstate="firing", alertname="SevscoreScoreDrift", model="m", version="v", severity="warning"}'
            value: 1
          - labels: 'ALERTS{alertstate="firing", alertname="SevscoreCategoryDrift", model="m", version="v", category="home", severity="warning"}'
            value: 1
          - labels: 'ALERTS{alertstate="firing", alertname="SevscoreCategoryDrift", model="m", version="v", category="died", severity="warning"}'
            value: 1

  - name: three sicker patients, whom every worker counts, fire nothing
    interval: 1m
    input_series:
      - series: 'sevscore_recent_patients{model="m", version="v"}'
        values: 3x180
      - series: 'sevscore_daily_keyless_patients_total{model="m", version="v"}'
        values: 0x180
      - series: 'sevscore_patients_scored_total{model="m", version="v", category="home"}'
        values: 0+0x180
      - series: 'sevscore_daily_patients_total{model="m", version="v", category="home", bin="0"}'
        values: 0+0x180
      - series: 'sevscore_training_category_share{model="m", version="v", category="home"}'
        values: 0.5x180
      - series: 'sevscore_training_score_bin_share{model="m", version="v", bin="0"}'
        values: 0.5x180
      - series: 'sevscore_patients_scored_total{model="m", version="v", category="died"}'
        values: 0+1x180
      - series: 'sevscore_daily_patients_total{model="m", version="v", category="died", bin="1"}'
        values: 0+1x180
      - series: 'sevscore_training_category_share{model="m", version="v", category="died"}'
        values: 0.5x180
      - series: 'sevscore_training_score_bin_share{model="m", version="v", bin="1"}'
        values: 0.5x180
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3h
        exp_samples: []

  - name: a feed that goes wrong fires the feature and refusal alerts
    interval: 1m
    input_series:
      - series: 'sevscore_patients_scored_total{model="m", version="v", category="home"}'
        values: 0+50x180
      - series: 'sevscore_daily_patients_total{model="m", version="v", category="home", bin="0"}'
        values: 0+50x180
      - series: 'sevscore_training_category_share{model="m", version="v", category="home"}'
        values: 0.5x180
      - series: 'sevscore_training_score_bin_share{model="m", version="v", bin="0"}'
        values: 0.5x180
      - series: 'sevscore_patients_scored_total{model="m", version="v", category="died"}'
        values: 0+50x180
      - series: 'sevscore_daily_patients_total{model="m", version="v", category="died", bin="1"}'
        values: 0+50x180
      - series: 'sevscore_training_category_share{model="m", version="v", category="died"}'
        values: 0.5x180
      - series: 'sevscore_training_score_bin_share{model="m", version="v", bin="1"}'
        values: 0.5x180
      - series: 'sevscore_training_missing_share{model="m", version="v", feature="age"}'
        values: 0.1x180
      - series: 'sevscore_feature_findings_total{model="m", version="v", feature="age", code="missing"}'
        values: 0+50x180
      - series: 'sevscore_feature_findings_total{model="m", version="v", feature="age", code="outside_training_range"}'
        values: 0+20x180
      - series: 'sevscore_patients_refused_total{model="m", version="v", cause="required"}'
        values: 0+10x180
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3h
        exp_samples:
          - labels: 'ALERTS{alertstate="firing", alertname="SevscoreFeatureMissing", model="m", version="v", feature="age", severity="warning"}'
            value: 1
          - labels: 'ALERTS{alertstate="firing", alertname="SevscoreFeatureOutOfRange", model="m", version="v", feature="age", severity="warning"}'
            value: 1
          - labels: 'ALERTS{alertstate="firing", alertname="SevscorePatientsRefused", model="m", severity="warning"}'
            value: 1

  - name: a broken folder and a full disk fire theirs
    interval: 1m
    input_series:
      - series: 'sevscore_model_load_failed{model="m"}'
        values: 0 1x10
      - series: 'sevscore_request_failures_total{cause="audit_failed"}'
        values: 0x7 1x3
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - labels: 'ALERTS{alertstate="firing", alertname="SevscoreModelNotLoaded", model="m", severity="warning"}'
            value: 1
          - labels: 'ALERTS{alertstate="firing", alertname="SevscoreRequestsFailing", cause="audit_failed", severity="critical"}'
            value: 1
