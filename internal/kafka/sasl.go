package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/xdg-go/scram"
)

// The SASL mechanisms of a [Login].
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
)

// A Login is a SASL mechanism that asks for its password or token on each new
// connection, so that the secret can rotate.
type Login struct {
	Mechanism string
	Username  string
	Secret    func() (string, error)
}

// Name implements sasl.Mechanism.
func (l Login) Name() string { return l.Mechanism }

// Start implements sasl.Mechanism.
func (l Login) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	secret, err := l.Secret()
	if err != nil {
		return nil, nil, err
	}
	hash := scram.SHA512
	switch l.Mechanism {
	case Plain:
		return plain.Mechanism{Username: l.Username, Password: secret}.Start(ctx)
	case OAuthBearer:
		return bearer{}, []byte("n,,\x01auth=Bearer " + secret + "\x01\x01"), nil
	case ScramSHA256:
		hash = scram.SHA256
	}
	// kafka-go's mechanism rewrites the password by SASLprep, and Kafka does not.
	client, err := hash.NewClientUnprepped(l.Username, secret, "")
	if err != nil {
		return nil, nil, err
	}
	session := conversation{client.NewConversation()}
	_, first, err := session.Next(ctx, nil)
	return session, first, err
}

type conversation struct{ *scram.ClientConversation }

func (c conversation) Next(_ context.Context, challenge []byte) (bool, []byte, error) {
	response, err := c.Step(string(challenge))
	return c.Done(), []byte(response), err
}

// bearer is the client of RFC 7628, where any challenge is a refusal.
type bearer struct{}

func (bearer) Next(_ context.Context, challenge []byte) (bool, []byte, error) {
	if len(challenge) > 0 {
		return false, nil, fmt.Errorf("the broker refused the token: %q", challenge)
	}
	return true, nil, nil
}

func (c *conn) authenticate(ctx context.Context, mechanism sasl.Mechanism) error {
	began := time.Now()
	offered, err := c.handshake(ctx, mechanism.Name())
	switch {
	case errors.Is(err, kafkago.UnsupportedSASLMechanism):
		return Misconfigured("the broker offers SASL %s, not %s: change kafka.sasl.mechanism", offered, mechanism.Name())
	case errors.Is(err, kafkago.IllegalSASLState):
		return Misconfigured("this listener does not use SASL: clear kafka.sasl.mechanism, or use the SASL port")
	case err != nil:
		return err
	}

	session, message, err := mechanism.Start(ctx)
	for done := false; err == nil && !done; {
		var reply *saslauthenticate.Response
		if reply, err = callOn[saslauthenticate.Response](ctx, c, &saslauthenticate.Request{AuthBytes: message}); err != nil {
			return err
		}
		if reply.ErrorCode != 0 {
			err = fmt.Errorf("the broker refused the credentials (%s)", reply.ErrorMessage)
			break
		}
		if reply.SessionLifetimeMs > 0 {
			// A broker drops a connection that is used past its session. Replacing it
			// in time does the work of re-authentication, with no second code path.
			c.expires = began.Add(time.Duration(reply.SessionLifetimeMs) * time.Millisecond / 4 * 3)
		}
		done, message, err = session.Next(ctx, reply.AuthBytes)
	}
	if err != nil {
		return Misconfigured("SASL %s login failed: %v: check kafka.sasl", mechanism.Name(), err)
	}
	return nil
}

func (c *conn) handshake(ctx context.Context, mechanism string) (offered string, err error) {
	reply, err := callOn[saslhandshake.Response](ctx, c, &saslhandshake.Request{Mechanism: mechanism})
	if err != nil {
		return "", err
	}
	return strings.Join(reply.Mechanisms, ", "), Code(reply.ErrorCode)
}
