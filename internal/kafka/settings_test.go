package kafka

import "testing"

func TestEmbeddedBrokersSettingsAreThoseInForce(t *testing.T) {
	client := connect(t, start(t, ""))
	for name, own := range map[string]Settings{"inherits": nil, "expires": {"retention.ms": "1000"}} {
		_, err := EnsureTopic(t.Context(), client, TopicSpec{Name: name, TopicOptions: TopicOptions{TopicSettings: own}})
		check(t, err)
		settings, err := TopicSettings(t.Context(), client, name)
		check(t, err)
		if limit, _ := settings.Number("max.message.bytes"); limit != maxBatchBytes || settings.Expires() != (own != nil) {
			t.Errorf("topic %s has the settings %v", name, settings)
		}
	}
}
