# The rules on patients wait for enough of them, so that chance alone does not fire one.
groups:
  - name: sevscore-drift
    rules:
      - record: model:sevscore_patients_scored:increase1d
        expr: sum by (model, version) (increase(sevscore_patients_scored_total[1d]))

      # Half a patient is added to each bin, so that an empty one has a logarithm.
      - record: model_bin:sevscore_score_bin:share1d
        expr: |
          (sum by (model, version, bin) (increase(sevscore_score_bin_total[1d])) + 0.5)
            / on (model, version) group_left () model:sevscore_patients_scored:increase1d

      - record: model_bin:sevscore_training_score_bin:share
        expr: clamp_min(max by (model, version, bin) (sevscore_training_score_bin_share), 0.0001)

      - alert: SevscoreScoreDrift
        expr: |
          sum by (model, version) (
            (model_bin:sevscore_score_bin:share1d - model_bin:sevscore_training_score_bin:share)
              * ln(model_bin:sevscore_score_bin:share1d / model_bin:sevscore_training_score_bin:share)
          ) > 0.25
            and model:sevscore_patients_scored:increase1d >= 300
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The scores of {{ $labels.model }} differ from training. Run sevscore evaluate on recent patients."

      - alert: SevscoreCategoryDrift
        expr: |
          abs(
            sum by (model, version, category) (increase(sevscore_patients_scored_total[1d]))
              / on (model, version) group_left () model:sevscore_patients_scored:increase1d
              - max by (model, version, category) (sevscore_training_category_share)
          ) > 0.15
            and on (model, version) model:sevscore_patients_scored:increase1d >= 300
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The share of {{ $labels.category }} from {{ $labels.model }} is over 15 points from training."

      - alert: SevscoreFeatureMissing
        expr: |
          sum by (model, version, feature) (increase(sevscore_feature_findings_total{code="missing"}[1d]))
            / on (model, version) group_left () model:sevscore_patients_scored:increase1d
            - max by (model, version, feature) (sevscore_training_missing_share) > 0.2
            and on (model, version) model:sevscore_patients_scored:increase1d >= 100
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.feature }} is missing far more often than when {{ $labels.model }} was trained."

      - alert: SevscoreFeatureOutOfRange
        expr: |
          sum by (model, version, feature) (
            increase(sevscore_feature_findings_total{code="outside_training_range"}[1d])
          ) / on (model, version) group_left () model:sevscore_patients_scored:increase1d > 0.05
            and on (model, version) model:sevscore_patients_scored:increase1d >= 100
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
