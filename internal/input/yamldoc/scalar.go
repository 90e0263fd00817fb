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

// MaxDuration is ten years, which leaves room for arithmetic.
const MaxDuration = 10 * 365 * 24 * time.Hour

func isScalar(v reflect.Value) bool {
	_, custom := reflect.TypeAssert[json.Unmarshaler](v.Addr())
	return custom || v.Kind() != reflect.Struct && v.Kind() != reflect.Map && v.Kind() != reflect.Slice
}

func (v *Value) decodeScalar(into reflect.Value) {
	text := strings.TrimSpace(v.node.Value)
	switch target := into.Addr().Interface().(type) {
	case *resource.Quantity:
		*target = v.quantity(text)
	case *time.Duration:
		var err error
		*target, err = time.ParseDuration(text)
		if err != nil || *target < 0 {
			v.Errorf("%q is not a duration; write it with a unit, like 90s, 10m or 48h", text)
		} else if *target > MaxDuration {
			v.Errorf("the duration %s is out of range; the most is %dh", text, MaxDuration/time.Hour)
		}
	case json.Unmarshaler:
		if _, err := strconv.Atoi(text); err != nil || v.node.ShortTag() == "!!str" {
			quoted, _ := json.Marshal(text) // a string always encodes
			text = string(quoted)
		}
		if err := target.UnmarshalJSON([]byte(text)); err != nil {
			v.Errorf("%v", err)
		}
	default:
		v.decodeBasic(into, text)
	}
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (v *Value) decodeBasic(into reflect.Value, text string) {
	switch {
	case into.Kind() == reflect.String:
		into.SetString(v.node.Value)
	case into.Kind() == reflect.Bool:
		truth, ok := booleans[strings.ToLower(text)]
		if !ok {
			v.Errorf("expected true or false, but found %q", text)
		}
		into.SetBool(truth)
	case into.CanFloat():
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
			v.Errorf("expected a number, but found %q", text)
			return
		}
		into.SetFloat(number)
	case into.CanInt():
		base := 10
		if strings.HasSuffix(strings.ToLower(v.key), "mode") {
			base = 0 // file modes are written in octal
		}
		number, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), base, into.Type().Bits())
		if err != nil {
			v.Errorf("expected a whole number that fits in %d bits, but found %q", into.Type().Bits(), text)
			return
		}
		into.SetInt(number)
	case into.CanUint():
		number, err := strconv.ParseUint(text, 10, into.Type().Bits())
		if err != nil {
			v.Errorf("expected a whole number, 0 or more, that fits in %d bits, but found %q", into.Type().Bits(), text)
			return
		}
		into.SetUint(number)
	default:
		v.Errorf("this field cannot be set in a file")
	}
}

// Arithmetic on a quantity with a long exponent can take minutes.
var longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

// MaxQuantity is the most whose thousandths fit in an int64 with room to spare.
var MaxQuantity = resource.MustParse("1Pi")

func (v *Value) quantity(text string) resource.Quantity {
	if len(text) > 40 || longExponent.MatchString(text) {
		v.Errorf("the quantity %q is out of range; the most is 1Pi", text)
		return resource.Quantity{}
	}
	switch q, err := resource.ParseQuantity(text); {
	case err != nil || !strings.ContainsAny(text, "0123456789"): // a lone unit parses as zero
		v.Errorf("%q is not a quantity; write it like 2, 500m or 16Gi", text)
	case q.Sign() < 0:
		v.Errorf("the quantity %s is negative; use zero or more", text)
	case q.Cmp(MaxQuantity) > 0:
		v.Errorf("the quantity %q is out of range; the most is 1Pi", text)
	default:
		return q
	}
	return resource.Quantity{}
}
