package sink

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestArrowSinkRestoredFromTheMiddleOfAVersion(t *testing.T) {
	o := keyed(Arrow, 2)
	fake := fakeCluster(t, &o)
	o.transactionBytes = 1
	rows := items(10, 3*roundChanges, "new", 1)
	images := crashImages(t, o, items(0, 20, "old", 1), slices.Concat(items(0, 20, "old", -1), rows))
	commits := 0
	fake.ControlKey(int16(kmsg.EndTxn), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		response := request.ResponseKind().(*kmsg.EndTxnResponse)
		response.ErrorCode = kerr.InvalidTxnState.Code
		commits++
		return response, nil, commits%3 == 0
	})
	for _, i := range []int{len(images) - 2, 1, len(images) - 1} {
		r := restore(t, images[i].dir, o)
		if i == 1 { // so that the reconciliations take several transactions
			r.apply(items(10, 3*roundChanges, "new", -1)...)
		}
		for attempts := 0; r.sinks.Flush(t.Context()) != nil; attempts++ {
			if attempts > 16 {
				t.Fatal(r.sinks.Status(sinkID).Err)
			}
		}
		r.verify()
		r.close()
	}
}
