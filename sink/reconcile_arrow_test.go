package sink

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func keylessArrow(partitions int32) rigOptions {
	return rigOptions{config: Options{Topic: testTopic, Format: Arrow, Partitions: partitions}}
}

func TestRestoredArrowSinkSendsOnlyWhatDiffers(t *testing.T) {
	for want, o := range map[int64]rigOptions{3 + 4 + 5: keyed(Arrow, 3), 3 + 2*4 + 5: keylessArrow(3)} {
		separateCluster(t, &o)
		r := restore(t, outrun(t, o), o)
		r.flush()
		r.verify()
		if got := r.sinks.Status(sinkID).Records; got != want {
			t.Errorf("%d changes, want %d", got, want)
		}
		r.apply(item{0, "a", -1}, item{99, "later", 1})
		r.flush()
		r.close()
		r = restore(t, r.dir, o)
		r.flush()
		r.verify()
	}
}

func TestArrowSinkRestoredFromTheMiddleOfAVersion(t *testing.T) {
	o := keyed(Arrow, 2)
	fake := separateCluster(t, &o)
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
