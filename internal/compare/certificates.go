package compare

import (
	"cmp"
	"slices"

	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// compareCertificates finds a host for which clients accept the old door's certificate, and would refuse the new one's.
func (c *comparer) compareCertificates(request traffic.Request, before, after outcome) {
	isSame := c.old.Door.ID == c.new.Door.ID && nameOf(before.Listener.Certificate) == nameOf(after.Listener.Certificate)
	problem, unknown := c.new.certificateFault(after.Listener, request.Host)
	if problem == "" {
		if unknown != "" && !isSame {
			c.doubt(unknown)
		}
		return
	}
	if oldProblem, _ := c.old.certificateFault(before.Listener, request.Host); oldProblem == "" {
		c.add(group{Certificate, request.Host, problem}, &request, func() Difference {
			return Difference{Old: cmp.Or(nameOf(before.Listener.Certificate), "its default certificate"), New: problem}
		})
	}
}

func nameOf(certificate *traffic.Certificate) string {
	switch {
	case certificate == nil:
		return ""
	case certificate.Secret.Name != "":
		return "Secret " + certificate.Secret.String()
	}
	return certificate.Name
}

// certificateFault says why a client would refuse a listener's certificate for a host, or why that is not known.
func (s Side) certificateFault(listener *traffic.Listener, host string) (problem, unknown string) {
	candidates := []*traffic.Certificate{listener.Certificate}
	if own := listener.Certificate; own != nil && own.OneOfSeveral {
		for _, other := range s.Door.Certificates {
			if other.Port == own.Port && slices.Equal(other.Hosts, own.Hosts) {
				candidates = append(candidates, other)
			}
		}
	}
	for _, certificate := range candidates {
		ownProblem, ownUnknown := s.judge(certificate, host)
		if ownProblem+ownUnknown == "" {
			return "", ""
		}
		problem, unknown = cmp.Or(problem, ownProblem), cmp.Or(unknown, ownUnknown)
	}
	if unknown != "" {
		return "", unknown
	}
	return problem, ""
}

func (s Side) judge(certificate *traffic.Certificate, host string) (problem, unknown string) {
	name := nameOf(certificate)
	switch {
	case certificate == nil:
		return "", s.Door.Name + " presents its default certificate, which is not read"
	case certificate.StandIn:
		return name, ""
	case certificate.Secret.Name == "":
		return "", s.Door.Name + " presents " + name
	}
	switch secret := s.Snapshot.Secrets.Get(certificate.Secret.String()); {
	case secret.Unknown():
		return "", "the certificates of " + s.Door.Name + ": " + secret.Why()
	case secret.Absent() && certificate.Spare:
		return "", s.Door.Name + " presents its default certificate, which is not read"
	case secret.Absent():
		return name + " does not exist", ""
	case certificate.Port != 0 && !s.permitted(certificate):
		return "no ReferenceGrant permits the use of " + name, ""
	case secret.Value.Malformed != "":
		return name + " is unusable: " + secret.Value.Malformed, ""
	case secret.Value.NotAfter.Before(s.Snapshot.TakenAt):
		return name + " has expired", ""
	case !secret.Value.Covers(host):
		return name + " covers only " + text.Brief(secret.Value.Names), ""
	}
	return "", ""
}

// permitted reports whether a Gateway may use a listener's certificate. Its door lists only those that it may.
func (s Side) permitted(certificate *traffic.Certificate) bool {
	return certificate.Source.Meta == nil || certificate.Source.Namespace == certificate.Secret.Namespace || slices.Contains(s.Door.Certificates, certificate)
}
