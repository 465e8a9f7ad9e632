package plugin

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/transfer"
	"github.com/volprime/volprime/internal/transfer/measure"
)

var diskName = regexp.MustCompile(`(?i)\.(qcow2|vmdk|vhdx?|vdi|ova|box)(\.[a-z0-9]+)?$`)

// prepare returns the claim to send to, and the objects that it made or would make.
func (u *uploader) prepare(ctx context.Context, name string) (claim *corev1.PersistentVolumeClaim, objects []made, err error) {
	wanted, err := u.claim(metav1.ObjectMeta{Name: name, Namespace: *u.config.Namespace})
	if err != nil {
		return nil, nil, err
	}
	var stored *v1alpha1.Item
	if u.dryRun != "client" {
		if claim, err = u.existingClaim(ctx, wanted); err != nil {
			return nil, nil, err
		}
		if stored, err = u.existingItem(ctx, cmp.Or(claim, wanted)); err != nil {
			return nil, nil, err
		}
	}
	item, err := u.uploadItem(cmp.Or(claim, wanted), stored)
	if err != nil {
		return nil, nil, err
	}
	source, err := u.sourceOf(cmp.Or(claim, wanted), item)
	switch {
	case err != nil, claim != nil && stored != nil:
		return claim, nil, err
	case claim != nil:
		source, err = u.createSource(ctx, source)
		return claim, []made{source}, err
	}
	if err := u.chooseSize(ctx, wanted, item); err != nil {
		return nil, nil, err
	}
	if stored == nil {
		objects, err = u.submit(ctx, source, wanted)
	} else {
		objects = make([]made, 1)
		objects[0], err = u.createClaim(ctx, nil, wanted)
	}
	if err != nil {
		return nil, nil, err
	}
	claim = &corev1.PersistentVolumeClaim{}
	return claim, objects, runtime.DefaultUnstructuredConverter.FromUnstructured(objects[len(objects)-1].Object, claim)
}

func isBlock(claim *corev1.PersistentVolumeClaim) bool {
	return ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock
}

// existingClaim returns nil if there is none. One that a flag contradicts is an error.
func (u *uploader) existingClaim(ctx context.Context, wanted *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	if err := u.connect(); err != nil {
		return nil, err
	}
	if err := u.checkRights(ctx); err != nil {
		return nil, err
	}
	claim, err := u.client.CoreV1().PersistentVolumeClaims(u.namespace).Get(ctx, wanted.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading claim %q: %w", wanted.Name, err)
	}
	var has string
	switch ref := claim.Spec.DataSourceRef; {
	case claim.DeletionTimestamp != nil:
		return nil, fmt.Errorf("claim %s is being deleted: run this again once it is gone", claim.Name)
	case ref == nil || ptr.Deref(ref.APIGroup, "") != v1alpha1.GroupName || ref.Kind != v1alpha1.Kind || ptr.Deref(ref.Namespace, u.namespace) != u.namespace:
		return nil, fmt.Errorf("claim %s exists, and does not wait for an upload: choose another name", claim.Name)
	case u.volumeMode != "" && isBlock(claim) != isBlock(wanted):
		has = "another --volume-mode"
	case u.class != "" && ptr.Deref(claim.Spec.StorageClassName, "") != u.class:
		has = "another --storage-class"
	case !u.auto() && claim.Spec.Resources.Requests.Storage().Cmp(*wanted.Spec.Resources.Requests.Storage()) < 0:
		has = "a --size of only " + requested(claim)
	case u.flags.Changed("access-mode") && !slices.Equal(slices.Sorted(slices.Values(claim.Spec.AccessModes)), slices.Sorted(slices.Values(wanted.Spec.AccessModes))):
		has = "another --access-mode"
	default:
		return claim, nil
	}
	return nil, fmt.Errorf("claim %s exists with %s, which cannot be changed. Leave the flag out, or delete the claim first:\n%s",
		claim.Name, has, u.kubectl(u.namespace, "delete", "pvc", claim.Name))
}

// checkRights names the rights that would be missed only after the claim is made. Without the right to get
// pods/portforward, the older protocol is used.
func (u *uploader) checkRights(ctx context.Context) error {
	denied := func(right string) bool {
		verb, resource, _ := strings.Cut(right, " ")
		resource, subresource, _ := strings.Cut(resource, "/")
		review, err := u.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: u.namespace, Verb: verb, Resource: resource, Subresource: subresource},
			},
		}, metav1.CreateOptions{})
		// If the review fails, a request that is refused will say so itself.
		return err == nil && !review.Status.Allowed
	}
	var missing []string
	for _, right := range []string{"list persistentvolumeclaims", "watch persistentvolumeclaims", "list pods", "create pods/portforward"} {
		if denied(right) {
			missing = append(missing, right)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if right := "get pods/portforward"; denied(right) {
		missing = append(missing, right)
	}
	return u.missingRights(missing...)
}

func (s *session) missingRights(rights ...string) error {
	return fmt.Errorf("an upload needs rights that you lack in namespace %s: %s. The role edit has them", s.namespace, strings.Join(rights, ", "))
}

// existingItem returns that of the claim's source, or nil if there is no source yet.
func (u *uploader) existingItem(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*v1alpha1.Item, error) {
	name := claim.Spec.DataSourceRef.Name
	object, err := u.sourcesOf(v1alpha1.Kind, u.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the source %q: %w", name, err)
	}
	source, err := decodeSource(object)
	if err != nil {
		return nil, err
	}
	if !source.Spec.Uploads() {
		return nil, fmt.Errorf("the source %s exists, and its item is not `upload: {}`: choose another name for the claim", name)
	}
	return &source.Spec.Items[0], nil
}

// uploadItem returns the stored item if the flags agree with it, and otherwise the one that they describe.
func (u *uploader) uploadItem(claim *corev1.PersistentVolumeClaim, stored *v1alpha1.Item) (item v1alpha1.Item, err error) {
	item = v1alpha1.Item{Path: u.path, Member: u.member, Upload: &v1alpha1.UploadSource{}}
	if item.Unpack, err = u.unpacking(); err != nil {
		return item, err
	}
	switch {
	case stored != nil:
		if cmp.Or(item.Path, stored.Path) != stored.Path || cmp.Or(item.Member, stored.Member) != stored.Member ||
			item.Unpack != "" && item.Unpack != unpackOf(*stored, claim) {
			name := claim.Spec.DataSourceRef.Name
			return item, fmt.Errorf("the source %s exists with another --unpack, --path or --member. Leave the flag out, or change the source:\n%s",
				name, u.kubectl(u.namespace, "edit", "volumesource", name))
		}
		if !isBlock(claim) && stored.Unpack == v1alpha1.UnpackDiskImage && stored.Path == "" && u.data.Offer.Kind == transfer.File {
			name := claim.Spec.DataSourceRef.Name
			fault := fmt.Sprintf("the source %s exists with no path, so the disk is named after its file, and KubeVirt boots only disk.img", name)
			if item.Unpack != "" || item.Member != "" {
				return item, fmt.Errorf("%s. Leave out --unpack and --member to accept that, or give the item `path: disk.img`:\n%s",
					fault, u.kubectl(u.namespace, "edit", "volumesource", name))
			}
			paragraph(u.ErrOut, "", "  ", "Note: "+fault+".")
		}
		item = *stored
	case isBlock(claim):
	case item.Unpack == v1alpha1.UnpackDiskImage || item.Unpack == "" && item.Member != "":
		// This is the file that KubeVirt boots.
		item.Unpack, item.Path = v1alpha1.UnpackDiskImage, cmp.Or(item.Path, "disk.img")
	case item.Unpack != "" || u.data.Offer.Kind != transfer.File:
	case archiveName.MatchString(u.local):
		paragraph(u.ErrOut, "", "  ", archiveNote)
	case diskName.MatchString(u.local):
		paragraph(u.ErrOut, "", "  ", "Note: the image is written as it is. For a disk that a VM can boot, pass --volume-mode Block or --unpack DiskImage.")
	}
	switch {
	case u.data.Offer.Kind != transfer.Folder:
	case isBlock(claim):
		return item, fmt.Errorf("a Block volume takes one file, but %s is a folder", u.local)
	case unpackOf(item, claim) != v1alpha1.UnpackNone:
		return item, fmt.Errorf("unpack: %s takes one file, but %s is a folder", item.Unpack, u.local)
	}
	return item, nil
}

func unpackOf(item v1alpha1.Item, claim *corev1.PersistentVolumeClaim) v1alpha1.Unpack {
	if isBlock(claim) {
		return cmp.Or(item.Unpack, v1alpha1.UnpackDiskImage)
	}
	return cmp.Or(item.Unpack, v1alpha1.UnpackNone)
}

// chooseSize gives the claim a size that holds the data, unless --size has.
func (u *uploader) chooseSize(ctx context.Context, claim *corev1.PersistentVolumeClaim, item v1alpha1.Item) (err error) {
	if !u.auto() {
		return nil
	}
	offer := u.data.Offer
	need := measure.Need{Length: offer.Size, Usage: offer.Usage}
	switch offer.Kind {
	case transfer.Device:
		need = measure.OfLength(path.Base(item.Path), offer.Size)
	case transfer.File:
		if need, err = measure.File(ctx, u.local, unpackOf(item, claim), item.Member, offer.SHA256 != ""); err != nil {
			return fmt.Errorf("%s: %w", u.local, err)
		}
	default:
	}
	bytes := capacity.SuggestDevice(need.Length)
	if !isBlock(claim) {
		if bytes = capacity.Suggest(need.Usage); u.client != nil {
			bytes = capacity.ForClass(bytes, u.provisioningClass(ctx, claim))
		}
	}
	size := capacity.Quantity(bytes)
	paragraph(u.ErrOut, "", "  ", fmt.Sprintf("%s takes %s, so the claim asks for %s.", u.local, progress.Size(need.Length), &size))
	u.size, claim.Spec.Resources.Requests = size.String(), corev1.ResourceList{corev1.ResourceStorage: size}
	return nil
}
