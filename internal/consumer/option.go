package consumer

// An Option is a pool.Option, which the packages built on the pool can make too.
type Option struct {
	resume Resumer

	// These count only if the Acquire opens the consumer.
	setUpAs *Key
	adjust  func(*Config)
}

// WithResumer has r asked where each claim begins.
func WithResumer(r Resumer) Option { return Option{resume: r} }

// SetUpAs has the user's Consumer function asked about key, in place of the consumer's own.
func SetUpAs(key Key) Option { return Option{setUpAs: &key} }

// Adjusted has adjust overrule the user's Consumer function.
func Adjusted(adjust func(*Config)) Option { return Option{adjust: adjust} }

// Merge returns o with what other sets.
func (o Option) Merge(other Option) Option {
	if other.resume != nil {
		o.resume = other.resume
	}
	if other.setUpAs != nil {
		o.setUpAs = other.setUpAs
	}
	if other.adjust != nil {
		o.adjust = other.adjust
	}
	return o
}

// KeyToSetUp returns the key to ask the user's Consumer function about.
func (o Option) KeyToSetUp(own Key) Key {
	if o.setUpAs != nil {
		return *o.setUpAs
	}
	return own
}

// Apply returns cfg as the option would have it.
func (o Option) Apply(cfg Config) Config {
	if o.adjust != nil {
		o.adjust(&cfg)
	}
	return cfg
}
