package main

import (
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	luajson "layeh.com/gopher-json"
)

// askArgo gives the script only Lua's base library. Argo CD withholds the string library too, unless it is told otherwise.
func askArgo(file string, subject object) (status, message string, err error) {
	var configMap struct{ Data map[string]string }
	if err := readYAML(file, &configMap); err != nil {
		return "", "", err
	}
	vm := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer vm.Close()
	lua.OpenBase(vm)
	vm.SetTop(0)
	vm.SetGlobal("obj", luajson.DecodeValue(vm, subject))
	key := fmt.Sprint(subject["kind"])
	if group, _, found := strings.Cut(fmt.Sprint(subject["apiVersion"]), "/"); found {
		key = group + "_" + key
	}
	if err := vm.DoString(configMap.Data["resource.customizations.health."+key]); err != nil {
		return "", "", err
	}
	health, ok := vm.Get(-1).(*lua.LTable)
	if !ok {
		return "", "", errors.New("the script returned no table")
	}
	return lua.LVAsString(health.RawGetString("status")), lua.LVAsString(health.RawGetString("message")), nil
}
