package yamldoc

import (
	"encoding/json"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// MaxDuration is the longest duration in a file. At ten years, sums of durations do not overflow.
const MaxDuration = 10 * 365 * 24 * time.Hour

// MaxQuantity is the largest quantity in a file. Its thousandths fit in an int64 with room to spare.
var MaxQuantity = resource.MustParse("1Pi")

func (v *Value) decodeScalar(into reflect.Value) {
	text := strings.TrimSpace(v.node.Value)
	switch target := into.Addr().Interface().(type) {
	case *resource.Quantity:
		*target = v.parseQuantity(text)
	case *time.Duration:
		*target = v.parseDuration(text)
	case json.Unmarshaler:
		v.decodeAsJSON(target, text)
	default:
		v.decodeBasic(into, text)
	}
}

// longExponent matches an exponent of three or more digits. Arithmetic on such a quantity can take minutes.
var longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

func (v *Value) parseQuantity(text string) resource.Quantity {
	if len(text) > 40 || longExponent.MatchString(text) {
		v.Errorf("the quantity %q is out of range; the most is 1Pi", text)
		return resource.Quantity{}
	}
	quantity, err := resource.ParseQuantity(text)
	hasDigits := strings.ContainsAny(text, "0123456789") // A lone unit, such as Gi, parses as zero.
	switch {
	case err != nil || !hasDigits:
		v.Errorf("%q is not a quantity; write it like 2, 500m or 16Gi", text)
	case quantity.Sign() < 0:
		v.Errorf("the quantity %s is negative; use zero or more", text)
	case quantity.Cmp(MaxQuantity) > 0:
		v.Errorf("the quantity %q is out of range; the most is 1Pi", text)
	default:
		return quantity
	}
	return resource.Quantity{}
}

func (v *Value) parseDuration(text string) time.Duration {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		v.Errorf("%q is not a duration; write it with a unit, like 90s, 10m or 48h", text)
	} else if duration > MaxDuration {
		v.Errorf("the duration %s is out of range; the most is %dh", text, MaxDuration/time.Hour)
	}
	return duration
}

// decodeAsJSON gives the target an unquoted integer as a JSON number, and any other text as a JSON string.
func (v *Value) decodeAsJSON(target json.Unmarshaler, text string) {
	encoded := []byte(text)
	_, err := strconv.Atoi(text)
	isInteger := err == nil && v.node.ShortTag() != "!!str"
	if !isInteger {
		encoded, _ = json.Marshal(text) // A string always encodes.
	}
	if err := target.UnmarshalJSON(encoded); err != nil {
		v.Errorf("%v", err)
	}
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// decodeBasic decodes a string, a boolean or a number.
func (v *Value) decodeBasic(into reflect.Value, text string) {
	switch {
	case into.Kind() == reflect.String:
		into.SetString(v.node.Value) // A string keeps its surrounding space.
	case into.Kind() == reflect.Bool:
		truth, ok := booleans[strings.ToLower(text)]
		if !ok {
			v.Errorf("expected true or false, but found %q", text)
		}
		into.SetBool(truth)
	case into.CanFloat():
		v.decodeFloat(into, text)
	case into.CanInt():
		v.decodeInt(into, text)
	case into.CanUint():
		v.decodeUint(into, text)
	default:
		v.Errorf("this field cannot be set in a file")
	}
}

func (v *Value) decodeFloat(into reflect.Value, text string) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
		v.Errorf("expected a number, but found %q", text)
		return
	}
	into.SetFloat(number)
}

func (v *Value) decodeInt(into reflect.Value, text string) {
	base := 10
	if strings.HasSuffix(strings.ToLower(v.key), "mode") {
		base = 0 // A file mode may be written in octal, as 0644.
	}
	number, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), base, into.Type().Bits())
	if err != nil {
		v.Errorf("expected a whole number that fits in %d bits, but found %q", into.Type().Bits(), text)
		return
	}
	into.SetInt(number)
}

func (v *Value) decodeUint(into reflect.Value, text string) {
	number, err := strconv.ParseUint(text, 10, into.Type().Bits())
	if err != nil {
		v.Errorf("expected a whole number, 0 or more, that fits in %d bits, but found %q", into.Type().Bits(), text)
		return
	}
	into.SetUint(number)
}
