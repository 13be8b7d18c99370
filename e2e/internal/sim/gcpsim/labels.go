package gcpsim

import "regexp"

const (
	maxLabels = 64
	// unlabelled is the fingerprint of no labels.
	unlabelled = "42WmSpB8rSM="
)

var (
	validLabelKey   = regexp.MustCompile(`^[a-z][-_a-z0-9]{0,62}$`)
	validLabelValue = regexp.MustCompile(`^[-_a-z0-9]{0,63}$`)
)

type labelSet struct {
	Labels           map[string]string `json:"labels,omitempty"`
	LabelFingerprint string            `json:"labelFingerprint"`
}

func (l *labelSet) labels() *labelSet { return l }

type labelled interface {
	editable
	labels() *labelSet
}

func setLabels(r *request) (change, error) {
	owner, err := subject[labelled](r)
	if err != nil {
		return change{}, err
	}
	next, err := decode[labelSet](r.body)
	if err != nil {
		return change{}, err
	}
	if next.LabelFingerprint != owner.labels().LabelFingerprint {
		return change{}, refuse("conditionNotMet", "Labels fingerprint either invalid or resource labels have changed")
	}
	if err := between("labels", len(next.Labels), 0, maxLabels); err != nil {
		return change{}, err
	}
	for key, value := range next.Labels {
		if !validLabelKey.MatchString(key) || !validLabelValue.MatchString(value) {
			return change{}, invalid("labels", key+"="+value, "Keys and values hold at most 63 lowercase letters, digits, underscores and dashes.")
		}
	}
	next.LabelFingerprint = r.newFingerprint()
	m := owner.base()
	m.busy, m.next = true, owner
	return change{target: m, apply: func() { *owner.labels(), m.busy, m.next = *next, false, nil }}, nil
}
