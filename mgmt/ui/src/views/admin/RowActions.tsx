import { Button } from "../../components/Button";

export function RowActions({ name, onEdit, onDelete }: { name: string; onEdit: () => void; onDelete: () => void }) {
  return (
    <>
      <Button small label={`Edit ${name}`} onClick={onEdit}>
        Edit
      </Button>
      <Button small tone="quiet" icon="trash" label={`Delete ${name}`} onClick={onDelete} />
    </>
  );
}
