package main

import (
	"errors"
	"fmt"

	"github.com/google/cel-go/cel"
)

// askFlux tries the expressions in Flux's order, and the first that holds decides.
func askFlux(file string, subject object) (string, error) {
	var kustomization struct {
		Spec struct {
			HealthCheckExprs []struct{ APIVersion, Kind, InProgress, Failed, Current string }
		}
	}
	if err := readYAML(file, &kustomization); err != nil {
		return "", err
	}
	for _, check := range kustomization.Spec.HealthCheckExprs {
		if check.APIVersion != subject["apiVersion"] || check.Kind != subject["kind"] {
			continue
		}
		for _, step := range []struct{ status, expression string }{{"InProgress", check.InProgress}, {"Failed", check.Failed}, {"Current", check.Current}} {
			if holds, err := evaluate(step.expression, subject); err != nil || holds {
				return step.status, err
			}
		}
		return "InProgress", nil
	}
	return "", errors.New("there is none for the object's kind")
}

// evaluate has none of the extensions that Flux adds to CEL. As there, the object's top-level fields are the variables.
func evaluate(expression string, subject object) (bool, error) {
	env, err := cel.NewEnv()
	if err != nil {
		return false, err
	}
	parsed, issues := env.Parse(expression)
	if issues.Err() != nil {
		return false, issues.Err()
	}
	program, err := env.Program(parsed, cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return false, err
	}
	value, _, err := program.Eval(subject)
	if err != nil {
		return false, err
	}
	holds, ok := value.Value().(bool)
	if !ok {
		return false, fmt.Errorf("%q gives %v, which is no boolean", expression, value)
	}
	return holds, nil
}
