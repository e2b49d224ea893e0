"""What `ovtorch finetune` does around `finetune`: from one file to another."""
