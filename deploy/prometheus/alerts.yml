# The rules on drift count patients, not scores, and ask for more than chance would give with so many.
groups:
  - name: sevscore-drift
    rules:
      - record: model:sevscore_patients_scored:increase1d
        expr: sum by (model, version) (increase(sevscore_patients_scored_total[1d]))

      - record: model:sevscore_daily_patients:increase1d
        expr: sum by (model, version) (increase(sevscore_daily_patients_total[1d])) > 0

      # Workers and replicas may each have counted the same patient, so the one that saw the most stands for all.
      # A worker that has died leaves its count behind, which is why the patient-days are an upper limit.
      - record: model:sevscore_patients:count1d
        expr: |
          (
            max by (model, version) (sevscore_recent_patients)
              + sum by (model, version) (increase(sevscore_daily_keyless_patients_total[1d]))
          ) < model:sevscore_daily_patients:increase1d
            or model:sevscore_daily_patients:increase1d

      - record: model_bin:sevscore_patients:count1d
        expr: |
          sum by (model, version, bin) (increase(sevscore_daily_patients_total[1d]))
            / on (model, version) group_left () model:sevscore_daily_patients:increase1d
            * on (model, version) group_left () model:sevscore_patients:count1d

      - record: model_bin:sevscore_patients:expected1d
        expr: |
          max by (model, version, bin) (sevscore_training_score_bin_share)
            * on (model, version) group_left () model:sevscore_patients:count1d

      # Half a patient is added to each bin, so that an empty one has a logarithm.
      - record: model:sevscore_score:psi1d
        expr: |
          sum by (model, version) (
            (model_bin:sevscore_patients:count1d - model_bin:sevscore_patients:expected1d)
              * ln((model_bin:sevscore_patients:count1d + 0.5) / (model_bin:sevscore_patients:expected1d + 0.5))
          ) / model:sevscore_patients:count1d

      - record: model:sevscore_score_bin:count
        expr: count by (model, version) (model_bin:sevscore_patients:expected1d)

      # Without drift, patients × PSI is near chi-squared. The bound is four standard deviations above its mean.
      - alert: SevscoreScoreDrift
        expr: |
          model:sevscore_score:psi1d > 0.25
            and model:sevscore_score:psi1d * model:sevscore_patients:count1d
              > model:sevscore_score_bin:count + 4 * sqrt(2 * model:sevscore_score_bin:count)
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The scores of {{ $labels.model }} differ from training. Run sevscore monitor."

      - record: model_category:sevscore_training:share
        expr: max by (model, version, category) (sevscore_training_category_share)

      # A share must be four standard errors from training, and five patients from what training would give.
      - alert: SevscoreCategoryDrift
        expr: |
          abs(
            sum by (model, version, category) (increase(sevscore_daily_patients_total[1d]))
              / on (model, version) group_left () model:sevscore_daily_patients:increase1d
              - model_category:sevscore_training:share
          ) > 0.15
            > 4 * sqrt(
              model_category:sevscore_training:share * (1 - model_category:sevscore_training:share)
                / on (model, version) group_left () model:sevscore_patients:count1d
            )
            > on (model, version) group_left () 5 / model:sevscore_patients:count1d
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The share of {{ $labels.category }} from {{ $labels.model }} is over 15 points from training."

      - record: model_feature:sevscore_training_missing:share
        expr: max by (model, version, feature) (sevscore_training_missing_share)

      - alert: SevscoreFeatureMissing
        expr: |
          sum by (model, version, feature) (increase(sevscore_feature_findings_total{code="missing"}[1d]))
            / on (model, version) group_left () model:sevscore_patients_scored:increase1d
            - model_feature:sevscore_training_missing:share > 0.2
            > 4 * sqrt(
              model_feature:sevscore_training_missing:share * (1 - model_feature:sevscore_training_missing:share)
                / on (model, version) group_left () model:sevscore_patients:count1d
            )
            > on (model, version) group_left () 5 / model:sevscore_patients:count1d
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.feature }} is missing far more often than when {{ $labels.model }} was trained."

      - alert: SevscoreFeatureOutOfRange
        expr: |
          sum by (model, version, feature) (
            increase(sevscore_feature_findings_total{code="outside_training_range"}[1d])
          ) / on (model, version) group_left () model:sevscore_patients_scored:increase1d > 0.05
            > on (model, version) group_left () 5 / model:sevscore_patients:count1d
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.feature }} is often outside the training range of {{ $labels.model }}. Check its unit."

  - name: sevscore-service
    rules:
      - record: model:sevscore_patients_refused:increase1h
        expr: sum by (model) (increase(sevscore_patients_refused_total[1h]))

      - alert: SevscorePatientsRefused
        expr: |
          model:sevscore_patients_refused:increase1h >= 10
            and model:sevscore_patients_refused:increase1h > 0.05 * (
              model:sevscore_patients_refused:increase1h
                + sum by (model) (increase(sevscore_patients_scored_total[1h]))
            )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} refuses over 5% of patients. sevscore_feature_findings_total shows why."

      - alert: SevscoreModelNotLoaded
        expr: max by (model) (sevscore_model_load_failed) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The folder of {{ $labels.model }} cannot be loaded, and would stop a restart. The log says why."

      - alert: SevscoreRequestsFailing
        expr: |
          sum by (cause) (
            increase(sevscore_request_failures_total{cause=~"audit_failed|internal_error|busy|no_model"}[5m])
          ) > 0
        labels: { severity: critical }
        annotations:
          summary: "Requests are failing: {{ $labels.cause }}."
