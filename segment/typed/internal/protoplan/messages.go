package protoplan

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// ByIndexes returns the message that a record's indexes lead to: the nth of the file, the mth within that, and so on.
func ByIndexes(file protoreflect.FileDescriptor, indexes []int) (md protoreflect.MessageDescriptor, err error) {
	messages := file.Messages()
	for _, i := range indexes {
		if md = nth(messages, i); md == nil {
			return nil, fmt.Errorf("the schema has no message at the indexes %v", indexes)
		}
		messages = md.Messages()
	}
	return md, nil
}

// nth counts the types of maps' entries, as a descriptor does. No record is one, so an index that
// lands on one is from a producer that counted the messages in the schema's text.
func nth(messages protoreflect.MessageDescriptors, n int) protoreflect.MessageDescriptor {
	if n < messages.Len() && !messages.Get(n).IsMapEntry() {
		return messages.Get(n)
	}
	for i := range messages.Len() {
		if md := messages.Get(i); !md.IsMapEntry() {
			if n--; n < 0 {
				return md
			}
		}
	}
	return nil
}

// ByName returns the message of a full name, or of a short one that only one has, from the files
// or their imports. With no name the files must have just one message at their top level.
func ByName(files []protoreflect.FileDescriptor, name string) (protoreflect.MessageDescriptor, error) {
	var top, found []protoreflect.MessageDescriptor
	for _, file := range files {
		for i := range file.Messages().Len() {
			top = append(top, file.Messages().Get(i))
		}
	}
	name = strings.TrimPrefix(strings.TrimSpace(name), ".")
	for _, md := range allMessages(files) {
		if string(md.FullName()) == name {
			return md, nil
		}
		if strings.HasSuffix(string(md.FullName()), "."+name) {
			found = append(found, md)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("the message %q may be any of %s", name, fullNames(found))
	case len(top) == 0:
		return nil, errors.New("it defines no message")
	case name != "":
		return nil, fmt.Errorf("it has no message %q, only %s", name, fullNames(top))
	case len(top) > 1:
		return nil, fmt.Errorf("name the message that the records hold: one of %s", fullNames(top))
	}
	return top[0], nil
}

func allMessages(files []protoreflect.FileDescriptor) (all []protoreflect.MessageDescriptor) {
	var addMessages func(protoreflect.MessageDescriptors)
	addMessages = func(messages protoreflect.MessageDescriptors) {
		for i := range messages.Len() {
			if md := messages.Get(i); !md.IsMapEntry() {
				all = append(all, md)
				addMessages(md.Messages())
			}
		}
	}
	seen := map[string]bool{}
	for queue := append([]protoreflect.FileDescriptor(nil), files...); len(queue) > 0; queue = queue[1:] {
		if file := queue[0]; !seen[file.Path()] {
			seen[file.Path()] = true
			addMessages(file.Messages())
			for i := range file.Imports().Len() {
				queue = append(queue, file.Imports().Get(i))
			}
		}
	}
	return all
}

func fullNames(messages []protoreflect.MessageDescriptor) string {
	const most = 20
	var names []string
	for _, md := range messages[:min(len(messages), most)] {
		names = append(names, string(md.FullName()))
	}
	if len(messages) > most {
		names = append(names, "...")
	}
	return strings.Join(names, ", ")
}
