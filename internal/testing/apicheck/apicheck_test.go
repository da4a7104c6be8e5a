package apicheck_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/testing/apicheck"
)

const module = "github.com/klease-io/klease/"

// chain declares types that users know only as those of package segment, so that is how they are recorded.
const chain = module + "internal/chain"

func TestTheExportedAPIIsTheRecordedOne(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		if fields := strings.SplitN(strings.TrimSpace(line), " ", 3); len(fields) == 3 && fields[1] != "main" && !strings.Contains(fields[0], "/internal/") {
			exports[fields[0]] = fields[2]
		}
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var features []string
	for path := range exports {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, feature := range describe(object) {
					features = append(features, strings.TrimPrefix(path, module)+": "+feature)
				}
			}
		}
	}
	apicheck.Compare(t, "testdata/api.txt", features)
}

func describe(object types.Object) []string {
	switch o := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", o.Name(), spell(o.Type()), o.Val())}
	case *types.Var:
		return []string{fmt.Sprintf("var %s %s", o.Name(), spell(o.Type()))}
	case *types.Func:
		return []string{"func " + o.Name() + strings.TrimPrefix(spell(o.Type()), "func")}
	}
	return describeType(object.Name(), object.Type())
}

func describeType(name string, t types.Type) (features []string) {
	if _, alias := t.(*types.Alias); alias {
		t = types.Unalias(t)
		if named, ok := t.(*types.Named); !ok || named.Obj().Pkg().Path() != chain {
			return []string{fmt.Sprintf("type %s = %s", name, spell(t))}
		}
	}
	switch u := t.Underlying().(type) {
	case *types.Interface: // As a whole, since a new method breaks those who implement it.
		var methods []string
		for m := range u.Methods() {
			methods = append(methods, m.Name()+strings.TrimPrefix(spell(m.Type()), "func"))
		}
		return []string{fmt.Sprintf("type %s interface{ %s }", name, strings.Join(methods, "; "))}
	case *types.Struct:
		features = append(features, "type "+name+" struct")
		for f := range u.Fields() {
			if f.Exported() {
				features = append(features, fmt.Sprintf("field %s.%s %s", name, f.Name(), spell(f.Type())))
			}
		}
	default:
		features = append(features, fmt.Sprintf("type %s %s", name, spell(u)))
	}
	onValue := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		receiver := "*" + name
		if onValue.Lookup(m.Obj().Pkg(), m.Obj().Name()) != nil {
			receiver = name
		}
		if m.Obj().Exported() {
			features = append(features, fmt.Sprintf("method (%s) %s%s", receiver, m.Obj().Name(), strings.TrimPrefix(spell(m.Type()), "func")))
		}
	}
	return features
}

// spell leaves out the names of parameters, which may change.
func spell(t types.Type) string {
	sig, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, func(p *types.Package) string {
			if p.Path() == chain {
				return "segment"
			}
			return p.Name()
		})
	}
	list := func(tuple *types.Tuple) (words []string) {
		for v := range tuple.Variables() {
			words = append(words, spell(v.Type()))
		}
		return words
	}
	params := list(sig.Params())
	if last := len(params) - 1; sig.Variadic() {
		params = slices.Replace(params, last, last+1, "..."+strings.TrimPrefix(params[last], "[]"))
	}
	return strings.TrimSuffix(fmt.Sprintf("func(%s) (%s)", strings.Join(params, ", "), strings.Join(list(sig.Results()), ", ")), " ()")
}
