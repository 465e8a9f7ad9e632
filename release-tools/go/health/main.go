// Command health runs the health checks in a folder on the claim or source that it reads as JSON, with the interpreters that
// Argo CD and Flux use, and prints what each would say. It is a module of its own so that importers of volprime do not
// get the interpreters.
//
//	kubectl get pvc data -o json | health deploy/health
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"
)

// object is a Kubernetes object as both tools hand it to a check: decoded JSON.
type object = map[string]any

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: health FOLDER <OBJECT")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(folder string) error {
	var subject object
	if err := json.NewDecoder(os.Stdin).Decode(&subject); err != nil {
		return fmt.Errorf("reading the object: %w", err)
	}
	argo, message, err := askArgo(filepath.Join(folder, "argocd.yaml"), subject)
	if err != nil {
		return fmt.Errorf("running Argo CD's check: %w", err)
	}
	flux, err := askFlux(filepath.Join(folder, "flux.yaml"), subject)
	if err != nil {
		return fmt.Errorf("running Flux's check: %w", err)
	}
	fmt.Printf("Argo CD: %s\nFlux: %s\nMessage: %s\n", argo, flux, message)
	return nil
}

func readYAML[T any](file string, into *T) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return yaml.UnmarshalStrict(data, into)
}
