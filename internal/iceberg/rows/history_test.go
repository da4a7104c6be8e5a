package rows_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// A modelField is a field as its owner knows it. Its values are its number, so a column shows whose it has.
type modelField struct {
	number    int
	name, typ string
	had       []string // its other names
	aliases   []string
}

// A model is a record that changes at random. It has few names, so they are often swapped and reused.
type model struct {
	random *rand.Rand
	avro   bool
	fields []modelField
	gone   map[string]modelField // by name
	made   int
	story  []string
}

func (m *model) change() {
	i, name := m.random.IntN(len(m.fields)), string(rune('a'+m.random.IntN(6)))
	f := &m.fields[i]
	j := slices.IndexFunc(m.fields, func(f modelField) bool { return f.name == name })
	switch op := m.random.IntN(6); {
	case op == 0 && len(m.fields) > 1:
		m.gone[f.name] = *f
		m.fields = slices.Delete(m.fields, i, i+1)
	case op == 1:
		f.typ = []string{"int", "long", "double", "string"}[m.random.IntN(4)]
	case op <= 3 && j < 0:
		added, revived := m.gone[name]
		if !revived || !m.avro { // In Avro a field that comes back under its name is the same field.
			m.made++
			added = modelField{number: m.made, name: name, typ: "int"}
		}
		delete(m.gone, name)
		added.aliases, m.fields = nil, append(m.fields, added)
	case j == i || m.avro && (slices.Contains(f.had, name) || slices.Contains(m.gone[name].had, f.name) || j >= 0 && slices.Contains(m.fields[j].had, f.name)):
		// Aliases cannot tell a swap that is undone from one that is still declared.
	case j >= 0:
		m.fields[j].rename(f.name)
		fallthrough
	default:
		delete(m.gone, name)
		f.rename(name)
	}
}

func (f *modelField) rename(name string) {
	f.had, f.aliases, f.name = append(slices.Clip(f.had), f.name), []string{f.name}, name
}

// register returns a value of the record as it is now. It changes it until it is new, since a registry gives one schema one ID.
func (m *model) register(tab *table) []byte {
	var declared, texts []string
	var values []any
	before := slices.Clone(m.fields)
	for i, f := range m.fields {
		value := map[string]any{"int": f.number, "long": f.number, "double": float64(f.number) + 0.5, "string": strconv.Itoa(f.number)}[f.typ]
		values, texts = append(values, value), append(texts, fmt.Sprintf("%s: %#v", f.name, value))
		if m.avro {
			declared = append(declared, strings.Join(append([]string{f.name, f.typ}, f.aliases...), " "))
		} else {
			// The numbers have gaps. With none, some renames would be the same text as a column that Kafka Connect's source has dropped.
			declared = append(declared, fmt.Sprintf("%s %s = %d;", strings.NewReplacer("int", "int32", "long", "int64").Replace(f.typ), f.name, 10*f.number))
		}
		if m.random.IntN(2) == 0 {
			m.fields[i].aliases = nil
		}
	}
	if slices.Contains(m.story, strings.Join(declared, " ")) {
		m.fields = before
		m.change()
		return m.register(tab)
	}
	m.story = append(m.story, strings.Join(declared, " "))
	if m.avro {
		return tab.Avro(declared...)(values...)
	}
	return tab.Protobuf("message M {" + strings.Join(declared, " ") + "}")(strings.Join(texts, " "))
}

// play returns values of each version in turn, among which old ones keep coming, and the numbers of each one's fields.
func (m *model) play(tab *table) (values [][]byte, numbers [][]int) {
	for range 8 {
		values = append(values, m.register(tab))
		var own []int
		for _, f := range m.fields {
			own = append(own, f.number)
		}
		slices.Sort(own)
		numbers = append(numbers, own)
		old := m.random.IntN(len(values))
		values, numbers = append(values, values[old]), append(numbers, numbers[old])
		m.change()
	}
	return values, numbers
}

func TestRandomHistoriesGiveEachFieldItsOwnColumnWhereverSegmentsAreCut(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{random: rand.New(rand.NewPCG(seed, 0)), avro: seed%4 != 0, gone: map[string]modelField{}, made: 2}
			m.fields = []modelField{{number: 1, name: "a", typ: "int"}, {number: 2, name: "b", typ: "int"}}
			whole := newTable(t)
			whole.cfg.ConflictColumns = true
			values, numbers := m.play(whole)
			defer func() {
				if t.Failed() {
					t.Log("\n"+strings.Join(m.story, "\n"), "\n", whole.Properties)
				}
			}()
			whole.write(values...)
			checkOwners(t, whole.rows(), numbers)

			cut := newTableWith(t, whole.Registry, whole.cfg)
			for rest := values; len(rest) > 0; {
				n := 1 + m.random.IntN(min(len(rest), 4))
				cut.write(rest[:n]...)
				rest = rest[n:]
			}
			checkOwners(t, cut.rows(), numbers)
			cut.want(whole.columns(), whole.rows()...)

			settled := cut.Table
			slices.Reverse(values)
			cut.write(values...)
			kt.Equal(t, "old producers change nothing", cut.Schema.Equals(settled.Schema), true)
		})
	}
}

// checkOwners checks that each row has its fields' values, and that fields and columns pair off. A second column counts as its first.
func checkOwners(t *testing.T, rows []string, numbers [][]int) {
	t.Helper()
	owners, columns := map[string]int{}, map[int]string{}
	for i, row := range rows {
		var found []int
		for word := range strings.FieldsSeq(row) {
			column, value, _ := strings.Cut(word, "=")
			column = strings.NewReplacer("_int", "", "_long", "", "_double", "", "_string", "").Replace(column)
			number, err := strconv.Atoi(strings.TrimSuffix(strings.Trim(value, "'"), ".5"))
			kt.Must(t, err)
			if owner, seen := owners[column]; seen && owner != number || !seen && columns[number] != "" {
				t.Fatalf("in row %d field %d is in column %s, and the rows are\n%s", i, number, column, strings.Join(rows, "\n"))
			}
			owners[column], columns[number], found = number, column, append(found, number)
		}
		slices.Sort(found)
		kt.Equal(t, fmt.Sprint("the fields of row ", i), fmt.Sprint(found), fmt.Sprint(numbers[i]))
	}
}
