package jsonplan

import (
	"cmp"
	"net/url"
	"path"
	"strings"
)

// A resource is a schema that others can refer to: a document, or a part of one with an $id.
type resource struct {
	id      *url.URL
	root    *part
	anchors map[string]*part
}

// A library holds the documents that have been read. A $ref is only ever a name to look up: nothing is fetched.
type library struct {
	read      func(name string) (string, error)
	documents map[string]*part
	resources map[string]*resource // by $id
}

func (l *library) add(name, text string) (*part, error) {
	root, err := parse(name, text)
	if err != nil {
		return nil, err
	}
	l.documents[name] = root
	l.index(root, &resource{id: &url.URL{Path: "/" + name}, root: root, anchors: map[string]*part{}})
	return root, nil
}

func (l *library) index(p *part, base *resource) {
	id, anchor, _ := strings.Cut(cmp.Or(p.get("$id").text(), p.get("id").text()), "#")
	if u, err := base.id.Parse(id); id != "" && err == nil {
		base = &resource{id: u, root: p, anchors: map[string]*part{}}
		l.resources[u.String()] = base
	}
	if anchor = cmp.Or(p.get("$anchor").text(), anchor); anchor != "" {
		base.anchors[anchor] = p
	}
	p.base = base
	for _, child := range p.children {
		l.index(child, base)
	}
}

// resolve returns what a $ref's value points to.
func (l *library) resolve(ref *part) (*part, error) {
	address, fragment, _ := strings.Cut(ref.text(), "#")
	fragment, err := url.PathUnescape(fragment)
	if err != nil || ref.text() == "" {
		return nil, ref.errorf("$ref must be a URI, such as #/$defs/Address")
	}
	in := ref.base
	if address != "" {
		if in, err = l.find(ref, address); err != nil {
			return nil, err
		}
	}
	target := in.anchors[fragment]
	if fragment == "" || fragment[0] == '/' {
		target = in.root.at(fragment)
	}
	if target == nil {
		return nil, ref.errorf("$ref %q points to nothing", ref.text())
	}
	return target, nil
}

// find tries the address as an $id, as a name beside the document, as it stands, and then by its last part.
func (l *library) find(ref *part, address string) (*resource, error) {
	names := []string{path.Join(path.Dir(ref.doc.name), address), address}
	if u, err := ref.base.id.Parse(address); err == nil {
		if found, ok := l.resources[u.String()]; ok {
			return found, nil
		}
		names = append(names, u.String(), path.Join(path.Dir(ref.doc.name), path.Base(u.Path)))
	}
	var firstErr error
	for _, name := range names {
		if root, ok := l.documents[name]; ok {
			return root.base, nil
		}
		text, err := l.read(name)
		if firstErr = cmp.Or(firstErr, err); err != nil {
			continue
		}
		root, err := l.add(name, text)
		if err != nil {
			return nil, err
		}
		return root.base, nil
	}
	return nil, ref.errorf("$ref %q is not at hand, and is never fetched: %w", address, firstErr)
}
